"""What every layer may use: types, limits, argument checks, progress and workers."""
