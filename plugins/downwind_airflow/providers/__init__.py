"""What Airflow's provider packages need of the stand-in, and the command that installs them."""
