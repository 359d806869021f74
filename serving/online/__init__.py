"""Online prediction over HTTP."""
