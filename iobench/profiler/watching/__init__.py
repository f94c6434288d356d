"""Looks at a running job from outside, through the kernel's counters and a sampler of its stacks."""
