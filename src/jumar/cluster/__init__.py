"""Start commands on hosts, watch them, and take them down."""
