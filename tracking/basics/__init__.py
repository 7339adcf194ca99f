"""What every other part needs: errors, names, times, values and files."""
