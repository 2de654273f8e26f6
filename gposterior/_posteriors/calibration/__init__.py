"""The searches behind `calibrate`."""
