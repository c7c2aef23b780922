"""What is free: nodes, room, quota in use and who holds them."""
