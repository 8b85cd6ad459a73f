"""A beam seen on screens: one peak, whose place is in doubt because of calibration or drift."""
