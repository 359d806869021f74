"""What all stages share: config, tables, intervals, curves and metrics. No TensorFlow, no Beam."""
