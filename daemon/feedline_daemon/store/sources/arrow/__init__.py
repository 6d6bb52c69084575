"""Tables: Arrow files, as Hugging Face keeps them, and for packing also Parquet."""
