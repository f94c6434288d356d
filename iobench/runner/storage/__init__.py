"""iobench's hold on the storage: open targets, marked folders, and their removal."""
