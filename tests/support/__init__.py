"""What tests share: real servers on free ports, and small logs."""
