"""What the simulator, the bridge and orchestration must agree on: a workload's Jobs, and its slots."""
