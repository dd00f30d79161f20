"""The parts of scripts/compare-helm."""
