"""How good an estimate is: simulated truths, losses, rival methods and held-out comparison."""
