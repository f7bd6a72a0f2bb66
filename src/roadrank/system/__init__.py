"""What roadrank needs from the machine: folders, processes, plug-ins, settings and progress."""
