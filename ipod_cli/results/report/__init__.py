"""The HTML report. Python chooses what to show; the scripts in static/ draw it with plotly.js."""
