# Makes an "images" entry, here or in an overlay, also set the image that Ray's pods are given.
images:
  - kind: Deployment
    path: spec/template/spec/containers[]/env[]/value
