"""Reading and writing files and tables, on this machine or in Google Cloud."""
