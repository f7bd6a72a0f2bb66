"""torch modules. A new architecture is one module here and one file in conf/model/."""
