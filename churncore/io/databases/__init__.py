"""Reading and writing tables of SQL databases, as Arrow, through ADBC drivers."""
