"""All the state of a watch: its rules, their alerts, outages, and whose turn it is."""
