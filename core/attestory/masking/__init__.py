"""Find secrets by field name and by shape, and mask them before anything is logged."""
