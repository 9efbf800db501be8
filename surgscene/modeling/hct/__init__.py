"""HCT and HCT+: phase, step, instrument and action from a clip."""
