# No early stopping, weight averaging or resuming.
{}
