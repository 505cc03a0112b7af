"""Characters, scripts, splits and round trips. Nothing here touches a file."""
