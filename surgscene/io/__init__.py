"""Files, images, video and the stored formats."""
