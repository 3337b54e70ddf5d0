"""What every report is made of: pages, charts, 3-D playback and files. It knows no type of result."""
