# The members share each trial's settings.
space:
  trainer.batch_size: {choices: [16, 32, 64]}
