---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: containerdconfigs.nodeseal.io
spec:
  group: nodeseal.io
  names:
    categories:
    - nodeseal
    kind: ContainerdConfig
    listKind: ContainerdConfigList
    plural: containerdconfigs
    shortNames:
    - cct
    singular: containerdconfig
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.priority
      name: Priority
      type: integer
    - jsonPath: .status.ready
      name: Ready
      type: boolean
    - jsonPath: .status.selected
      name: Selected
      type: integer
    - jsonPath: .status.updated
      name: Updated
      type: integer
    - jsonPath: .metadata.annotations.nodeseal\.io/commit
      name: Commit
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Status
      type: string
    - jsonPath: .metadata.labels.nodeseal\.io/source
      name: Source
      priority: 1
      type: string
    - jsonPath: .spec.configType
      name: Type
      priority: 1
      type: string
    - jsonPath: .spec.description
      name: Description
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      priority: 1
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: ContainerdConfig configures containerd on the nodes that it selects.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: ContainerdConfigSpec holds the settings. An omitted field
              changes nothing.
            properties:
              configType:
                description: Which blocks the object is about, for "kubectl get -o
                  wide". Every block that is given applies.
                enum:
                - combined
                - service
                - main
                - registry
                type: string
              description:
                description: What the object is for, for "kubectl get -o wide".
                maxLength: 1024
                type: string
              main:
                description: Keys of config.toml, each set in the table that the file's
                  own version uses. A change restarts containerd.
                properties:
                  configPath:
                    description: The folder of hosts.toml files; the same setting
                      as registry.configPath.
                    maxLength: 1024
                    pattern: ^/[^\x00-\x1f\x7f]+$
                    type: string
                    x-kubernetes-validations:
                    - message: a path may not contain ..
                      rule: '!self.contains(''/../'') && !self.endsWith(''/..'')'
                  defaultRuntime:
                    description: The runtime for pods that name none.
                    maxLength: 128
                    pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                    type: string
                  metricsAddress:
                    description: Where containerd serves metrics, as host:port.
                    maxLength: 260
                    pattern: ^([-A-Za-z0-9.]*|\[[0-9a-fA-F:]+\]):[0-9]{1,5}$
                    type: string
                  rawTOML:
                    description: More keys, as TOML in the tables of any version.
                      Only the keys named are set, and a list replaces the node's.
                    maxLength: 262144
                    type: string
                  root:
                    description: The folder for images and other lasting data. A change
                      drains and reboots the node.
                    maxLength: 1024
                    pattern: ^/[^\x00-\x1f\x7f]+$
                    type: string
                    x-kubernetes-validations:
                    - message: a path may not contain ..
                      rule: '!self.contains(''/../'') && !self.endsWith(''/..'')'
                  runtimes:
                    additionalProperties:
                      description: ContainerdRuntime is one runtime handler.
                      properties:
                        options:
                          description: The shim's own options, such as BinaryName.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type:
                          description: The shim, such as io.containerd.runc.v2.
                          maxLength: 128
                          pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                          type: string
                      type: object
                    description: Runtimes by the handler name that a RuntimeClass
                      gives.
                    maxProperties: 50
                    type: object
                    x-kubernetes-validations:
                    - message: each key must be a DNS label
                      rule: self.all(k, k.matches('^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$'))
                  sandboxImage:
                    description: The image of pod sandboxes.
                    maxLength: 512
                    pattern: ^[A-Za-z0-9\[][-A-Za-z0-9_.:/@\[\]]*$
                    type: string
                  snapshotter:
                    description: The snapshotter for containers. A change drains the
                      node.
                    maxLength: 128
                    pattern: ^[A-Za-z0-9][-A-Za-z0-9_.]*$
                    type: string
                  state:
                    description: The folder for sockets and other passing data. A
                      change drains and reboots the node.
                    maxLength: 1024
                    pattern: ^/[^\x00-\x1f\x7f]+$
                    type: string
                    x-kubernetes-validations:
                    - message: a path may not contain ..
                      rule: '!self.contains(''/../'') && !self.endsWith(''/..'')'
                type: object
              nodeconfigselector:
                additionalProperties:
                  description: LabelValue is the value of a node label. It may be
                    empty.
                  maxLength: 63
                  pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                  type: string
                description: Labels that a node must have, with exactly these values.
                maxProperties: 64
                type: object
                x-kubernetes-validations:
                - message: each key must be a label name
                  rule: self.all(k, k.matches('^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
              priority:
                description: |-
                  Where two objects set one setting, the higher priority wins. Two different values at one
                  priority are an error. The default is 0.
                format: int32
                type: integer
              registry:
                description: A hosts.toml for each registry. The next pull uses it,
                  with no restart.
                properties:
                  configPath:
                    description: The folder of hosts.toml files. The default is the
                      node's own, else /etc/containerd/certs.d.
                    maxLength: 1024
                    pattern: ^/[^\x00-\x1f\x7f]+$
                    type: string
                    x-kubernetes-validations:
                    - message: a path may not contain ..
                      rule: '!self.contains(''/../'') && !self.endsWith(''/..'')'
                  configs:
                    additionalProperties:
                      description: RegistryConfig is the hosts.toml of one registry.
                      properties:
                        auth:
                          description: Credentials, sent as an Authorization header.
                            Whoever can read this object can read those written in
                            it.
                          properties:
                            auth:
                              description: base64 of "user:password", or a whole value
                                with its scheme, such as "Basic ...".
                              maxLength: 8192
                              pattern: ^[^\x00-\x1f\x7f]*$
                              type: string
                            identityToken:
                              description: A bearer token.
                              maxLength: 8192
                              pattern: ^[^\x00-\x1f\x7f]*$
                              type: string
                            password:
                              description: That user's password.
                              maxLength: 8192
                              pattern: ^[^\x00-\x1f\x7f]*$
                              type: string
                            registryToken:
                              description: A bearer token.
                              maxLength: 8192
                              pattern: ^[^\x00-\x1f\x7f]*$
                              type: string
                            secretRef:
                              description: A Secret in the controller's namespace
                                with the keys of this object, in place of its other
                                fields.
                              properties:
                                name:
                                  description: The Secret's name.
                                  maxLength: 253
                                  minLength: 1
                                  type: string
                              required:
                              - name
                              type: object
                            username:
                              description: A user for basic authentication.
                              maxLength: 8192
                              pattern: ^[^\x00-\x1f\x7f]*$
                              type: string
                          type: object
                          x-kubernetes-validations:
                          - message: username and password go together
                            rule: has(self.username) == has(self.password)
                        capabilities:
                          description: What the server may be used for. The default
                            is everything.
                          items:
                            description: Capability is something that an endpoint
                              may be used for.
                            enum:
                            - pull
                            - resolve
                            - push
                            type: string
                          maxItems: 3
                          type: array
                          x-kubernetes-list-type: atomic
                        header:
                          additionalProperties:
                            items:
                              description: HeaderValue is one line of text for an
                                HTTP header.
                              maxLength: 8192
                              pattern: ^[^\x00-\x1f\x7f]*$
                              type: string
                            type: array
                          description: More HTTP headers. An Authorization header
                            here replaces the one made from auth.
                          maxProperties: 32
                          type: object
                        host:
                          description: The server as host[:port][/path], with no scheme.
                            The default is the registry itself.
                          maxLength: 512
                          pattern: ^([A-Za-z0-9]([-A-Za-z0-9.]*[A-Za-z0-9])?|\[[0-9a-fA-F:]+\])(:[0-9]{1,5})?(/[-A-Za-z0-9._~/]*)?$
                          type: string
                        insecure:
                          description: The same as skipVerify.
                          type: boolean
                        mirrors:
                          description: Endpoints to try, in order, before host.
                          items:
                            description: RegistryEndpoint is one server to pull from.
                            properties:
                              auth:
                                description: Credentials, sent as an Authorization
                                  header. Whoever can read this object can read those
                                  written in it.
                                properties:
                                  auth:
                                    description: base64 of "user:password", or a whole
                                      value with its scheme, such as "Basic ...".
                                    maxLength: 8192
                                    pattern: ^[^\x00-\x1f\x7f]*$
                                    type: string
                                  identityToken:
                                    description: A bearer token.
                                    maxLength: 8192
                                    pattern: ^[^\x00-\x1f\x7f]*$
                                    type: string
                                  password:
                                    description: That user's password.
                                    maxLength: 8192
                                    pattern: ^[^\x00-\x1f\x7f]*$
                                    type: string
                                  registryToken:
                                    description: A bearer token.
                                    maxLength: 8192
                                    pattern: ^[^\x00-\x1f\x7f]*$
                                    type: string
                                  secretRef:
                                    description: A Secret in the controller's namespace
                                      with the keys of this object, in place of its
                                      other fields.
                                    properties:
                                      name:
                                        description: The Secret's name.
                                        maxLength: 253
                                        minLength: 1
                                        type: string
                                    required:
                                    - name
                                    type: object
                                  username:
                                    description: A user for basic authentication.
                                    maxLength: 8192
                                    pattern: ^[^\x00-\x1f\x7f]*$
                                    type: string
                                type: object
                                x-kubernetes-validations:
                                - message: username and password go together
                                  rule: has(self.username) == has(self.password)
                              capabilities:
                                description: What the server may be used for. The
                                  default is everything.
                                items:
                                  description: Capability is something that an endpoint
                                    may be used for.
                                  enum:
                                  - pull
                                  - resolve
                                  - push
                                  type: string
                                maxItems: 3
                                type: array
                                x-kubernetes-list-type: atomic
                              header:
                                additionalProperties:
                                  items:
                                    description: HeaderValue is one line of text for
                                      an HTTP header.
                                    maxLength: 8192
                                    pattern: ^[^\x00-\x1f\x7f]*$
                                    type: string
                                  type: array
                                description: More HTTP headers. An Authorization header
                                  here replaces the one made from auth.
                                maxProperties: 32
                                type: object
                              host:
                                description: The server as host[:port][/path], with
                                  no scheme. The default is the registry itself.
                                maxLength: 512
                                pattern: ^([A-Za-z0-9]([-A-Za-z0-9.]*[A-Za-z0-9])?|\[[0-9a-fA-F:]+\])(:[0-9]{1,5})?(/[-A-Za-z0-9._~/]*)?$
                                type: string
                              insecure:
                                description: The same as skipVerify.
                                type: boolean
                              overridePath:
                                description: Do not add /v2 to the path in host.
                                type: boolean
                              plainHTTP:
                                description: Use http:// and no TLS.
                                type: boolean
                              skipVerify:
                                description: Accept any certificate.
                                type: boolean
                              tls:
                                description: Certificates, as paths on the node.
                                properties:
                                  caFile:
                                    description: The server's certificate authority.
                                    maxLength: 1024
                                    pattern: ^/[^\x00-\x1f\x7f]+$
                                    type: string
                                  certFile:
                                    description: A client certificate; with no keyFile
                                      it holds the key too.
                                    maxLength: 1024
                                    pattern: ^/[^\x00-\x1f\x7f]+$
                                    type: string
                                  insecureSkipVerify:
                                    description: The same as skipVerify.
                                    type: boolean
                                  keyFile:
                                    description: The client certificate's key.
                                    maxLength: 1024
                                    pattern: ^/[^\x00-\x1f\x7f]+$
                                    type: string
                                type: object
                                x-kubernetes-validations:
                                - message: keyFile needs certFile
                                  rule: '!has(self.keyFile) || has(self.certFile)'
                            type: object
                          maxItems: 16
                          type: array
                          x-kubernetes-list-type: atomic
                        overridePath:
                          description: Do not add /v2 to the path in host.
                          type: boolean
                        plainHTTP:
                          description: Use http:// and no TLS.
                          type: boolean
                        skipVerify:
                          description: Accept any certificate.
                          type: boolean
                        tls:
                          description: Certificates, as paths on the node.
                          properties:
                            caFile:
                              description: The server's certificate authority.
                              maxLength: 1024
                              pattern: ^/[^\x00-\x1f\x7f]+$
                              type: string
                            certFile:
                              description: A client certificate; with no keyFile it
                                holds the key too.
                              maxLength: 1024
                              pattern: ^/[^\x00-\x1f\x7f]+$
                              type: string
                            insecureSkipVerify:
                              description: The same as skipVerify.
                              type: boolean
                            keyFile:
                              description: The client certificate's key.
                              maxLength: 1024
                              pattern: ^/[^\x00-\x1f\x7f]+$
                              type: string
                          type: object
                          x-kubernetes-validations:
                          - message: keyFile needs certFile
                            rule: '!has(self.keyFile) || has(self.certFile)'
                      type: object
                    description: Registries as image names write them, such as docker.io
                      or 10.10.8.7:80; _default for all others.
                    maxProperties: 100
                    type: object
                    x-kubernetes-validations:
                    - message: each key must be a registry's host or host:port, with
                        no scheme
                      rule: self.all(k, k.matches('^(_default|([A-Za-z0-9]([-A-Za-z0-9.]*[A-Za-z0-9])?|.[0-9a-fA-F:]+])(:[0-9]{1,5})?)$'))
                type: object
              script:
                description: |-
                  A script that runs before the other blocks are applied, when it is new or changes; containerd
                  then restarts. If it fails, the change fails. Its effects cannot be undone.
                properties:
                  args:
                    description: The script's arguments.
                    items:
                      description: Argument is one argument of a program.
                      maxLength: 65536
                      pattern: ^[^\x00]*$
                      type: string
                    maxItems: 100
                    type: array
                    x-kubernetes-list-type: atomic
                  content:
                    description: The script's text, taken literally.
                    maxLength: 262144
                    minLength: 1
                    type: string
                  interpreter:
                    description: The program that reads the script. The default is
                      /bin/bash.
                    maxLength: 1024
                    pattern: ^[A-Za-z0-9_/][-A-Za-z0-9_./+]*$
                    type: string
                  path:
                    description: A script on the node, used if there is no content.
                    maxLength: 1024
                    pattern: ^/[^\x00-\x1f\x7f]+$
                    type: string
                    x-kubernetes-validations:
                    - message: a path may not contain ..
                      rule: '!self.contains(''/../'') && !self.endsWith(''/..'')'
                type: object
                x-kubernetes-validations:
                - message: give content or path
                  rule: has(self.content) || has(self.path)
              selector:
                description: A label selector as for "kubectl -l", such as "pool in
                  (gpu,tpu),!spot".
                maxLength: 4096
                pattern: ^[-A-Za-z0-9_./=!<>(),\s]*$
                type: string
              service:
                description: Lines of containerd.service, written as a drop-in. A
                  change restarts containerd.
                properties:
                  customExtra:
                    additionalProperties:
                      description: UnitValue is one line of text for a unit file.
                        A % in it is a percent sign, and no specifier of systemd's.
                      maxLength: 4096
                      type: string
                    description: 'More lines of [Service], such as LimitNOFILE: "1048576".'
                    maxProperties: 100
                    type: object
                    x-kubernetes-validations:
                    - message: each key must be the name of a directive, such as LimitNOFILE
                      rule: self.all(k, k.matches('^[A-Z][A-Za-z0-9]{0,63}$'))
                  execStart:
                    description: The whole command line, as systemd reads it. It replaces
                      the node's own.
                    maxLength: 4096
                    type: string
                  killMode:
                    description: |-
                      Which processes end with the service. For containerd, control-group and mixed end every
                      container, so each of its restarts then drains the node.
                    enum:
                    - process
                    - control-group
                    - mixed
                    - none
                    type: string
                  logging:
                    description: Where its output goes.
                    properties:
                      logLevelMax:
                        description: The least severe level that is kept.
                        enum:
                        - emerg
                        - alert
                        - crit
                        - err
                        - warning
                        - notice
                        - info
                        - debug
                        type: string
                      standardError:
                        description: Where standard error goes.
                        enum:
                        - journal
                        - inherit
                        - "null"
                        - tty
                        - syslog
                        - kmsg
                        - journal+console
                        - syslog+console
                        - kmsg+console
                        type: string
                      standardOutput:
                        description: Where standard output goes.
                        enum:
                        - journal
                        - inherit
                        - "null"
                        - tty
                        - syslog
                        - kmsg
                        - journal+console
                        - syslog+console
                        - kmsg+console
                        type: string
                      syslogIdentifier:
                        description: The name in front of each log line.
                        maxLength: 4096
                        type: string
                    type: object
                  restart:
                    description: When systemd starts the service again.
                    enum:
                    - always
                    - "no"
                    - on-success
                    - on-failure
                    - on-abnormal
                    - on-watchdog
                    - on-abort
                    type: string
                  restartSec:
                    description: How long to wait before a restart.
                    maxLength: 40
                    pattern: ^(infinity|([0-9]+(\.[0-9]+)? ?(us|ms|s|sec|seconds?|m|min|minutes?|h|hr|hours?|d|days?)?
                      ?)+)$
                    type: string
                  slice:
                    description: The slice that containerd runs in.
                    maxLength: 200
                    pattern: ^[-A-Za-z0-9_.:]+\.slice$
                    type: string
                  startLimitBurst:
                    description: How many starts are allowed in startLimitInterval.
                    format: int32
                    minimum: 0
                    type: integer
                  startLimitInterval:
                    description: The time in which starts are counted; 0 turns the
                      limit off.
                    maxLength: 40
                    pattern: ^(infinity|([0-9]+(\.[0-9]+)? ?(us|ms|s|sec|seconds?|m|min|minutes?|h|hr|hours?|d|days?)?
                      ?)+)$
                    type: string
                  timeoutStopSec:
                    description: How long containerd may take to stop.
                    maxLength: 40
                    pattern: ^(infinity|([0-9]+(\.[0-9]+)? ?(us|ms|s|sec|seconds?|m|min|minutes?|h|hr|hours?|d|days?)?
                      ?)+)$
                    type: string
                type: object
            type: object
          status:
            description: ConfigStatus says how far an object's settings have got.
            properties:
              conditions:
                description: Ready.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              ready:
                description: Whether every selected node has this object's settings.
                type: boolean
              selected:
                description: How many nodes the object selects.
                format: int32
                type: integer
              selectednodeconfigs:
                description: The first 100 selected nodes.
                items:
                  type: string
                maxItems: 100
                type: array
                x-kubernetes-list-type: atomic
              updated:
                description: How many of the selected nodes have its settings.
                format: int32
                type: integer
              updatednodeconfigs:
                description: The first 100 updated nodes.
                items:
                  type: string
                maxItems: 100
                type: array
                x-kubernetes-list-type: atomic
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
