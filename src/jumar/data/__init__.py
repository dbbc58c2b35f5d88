"""Turn a dataset into the train.parquet and test.parquet that verl reads."""
