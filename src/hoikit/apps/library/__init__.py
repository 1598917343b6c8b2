"""A folder that is searched, corrected and taught while it is being indexed."""
