"""Which flavors, whose quota and which victims a gang gets."""
