"""What more than one service needs: Kubernetes types, events, the bus and the shell."""
