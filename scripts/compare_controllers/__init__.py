"""The parts of scripts/compare-controllers."""
