"""The frozen detector and image encoder that the models share."""
