"""COCO's JSON for detection, instance masks and keypoints."""
