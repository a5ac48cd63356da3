# The smallest Job: one image and one command. Each arg is a variable, and the output is a file.
apiVersion: backstay.dev/v1alpha1
kind: Job
metadata:
  name: hello
spec:
  image: busybox:1.37
  args: {name: world}
  command: [sh, -c, 'printf "Hello, %s!" "$ARG_NAME" > "$BACKSTAY_OUTPUT"']
  output: {format: text}
