"""`thops bench`: every family beside its peers and its floor."""
