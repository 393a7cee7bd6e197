"""The Python verbs, and whatever joins the other folders."""
