"""planbot: plan read-only, wait for approval, run exactly what was approved."""
