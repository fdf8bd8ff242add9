"""Pictures, clips and cameras."""
