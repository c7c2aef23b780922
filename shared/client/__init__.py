"""What clients see of Berth: its messages, its rows, and a typed client."""
