"""The base of every pattern, and the built-in ones. Each holds its own metrics, findings and sections. Internal."""
