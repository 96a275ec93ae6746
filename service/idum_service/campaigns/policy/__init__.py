"""Who gets which offer: pure steps on arrays, with no database, clock or model in reach."""
