# The keys are the flags of `leaktrace watch`. Paths start from this file's folder.
name: [orders, billing]
output: /var/lib/leaktrace
threshold:
  handles: 20000
  threads: 1000
duration: 15m
cooldown: 6h
budget: 2GB
label:
  environment: production
# upload: s3://leaks/traces?region=eu-west-1
# redact: true
# notify: https://hooks.slack.com/services/...
# metrics: 9464
