"""Speed, memory and accuracy, measured beside peers. `make bench` runs them."""
