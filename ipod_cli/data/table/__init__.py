"""From named columns to a labelled table with one row for each observation."""
