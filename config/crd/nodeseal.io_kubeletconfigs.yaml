---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: kubeletconfigs.nodeseal.io
spec:
  group: nodeseal.io
  names:
    categories:
    - nodeseal
    kind: KubeletConfig
    listKind: KubeletConfigList
    plural: kubeletconfigs
    shortNames:
    - kct
    singular: kubeletconfig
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
    - jsonPath: .metadata.creationTimestamp
      name: Age
      priority: 1
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: KubeletConfig configures the kubelet of the nodes that it selects.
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
            description: |-
              KubeletConfigSpec holds the settings. A change to any but commands restarts the kubelet.
              A value may hold ${EXPR|command|END} and ${name}, which are replaced on the node.
            properties:
              commands:
                description: |-
                  Programs to run, in order, whenever one of this object's settings changes: after its files are
                  written and before the kubelet restarts. One that fails fails the change. Their effects cannot be undone.
                items:
                  description: KubeletCommand is a program and its arguments. No shell
                    reads them.
                  properties:
                    args:
                      description: Its arguments.
                      items:
                        description: Argument is one argument of a program.
                        maxLength: 65536
                        pattern: ^[^\x00]*$
                        type: string
                      maxItems: 100
                      type: array
                      x-kubernetes-list-type: atomic
                    command:
                      description: The program's path, or its name in the usual folders.
                      maxLength: 1024
                      pattern: ^[^-\x00][^\x00]*$
                      type: string
                    workingDir:
                      description: The folder that it runs in. The default is /.
                      maxLength: 1024
                      pattern: ^[/$][^\x00]*$
                      type: string
                  required:
                  - command
                  type: object
                maxItems: 50
                type: array
                x-kubernetes-list-type: atomic
              extraArgs:
                additionalProperties:
                  description: UnitValue is one line of text for a unit file. A %
                    in it is a percent sign, and no specifier of systemd's.
                  maxLength: 4096
                  type: string
                description: Flags by name, with no dashes in front, for settings
                  that exist only as flags. They follow the node's own.
                maxProperties: 100
                type: object
                x-kubernetes-validations:
                - message: each key must be a flag's name with no dashes in front,
                    such as node-ip
                  rule: self.all(k, k.matches('^[a-z][-a-z0-9_]{0,99}$'))
              files:
                description: Files that the kubelet reads when it starts.
                items:
                  description: KubeletFile is a text file on the node.
                  properties:
                    content:
                      description: The file's text.
                      type: string
                    owner:
                      description: '"user" or "user:group". An existing file keeps
                        its owner; a new one belongs to root.'
                      maxLength: 65
                      pattern: ^[A-Za-z0-9_][-A-Za-z0-9_.]*(:[A-Za-z0-9_][-A-Za-z0-9_.]*)?$
                      type: string
                    path:
                      description: Where it is on the node.
                      maxLength: 1024
                      pattern: ^/[^\x00-\x1f\x7f]+$
                      type: string
                      x-kubernetes-validations:
                      - message: a path may not contain ..
                        rule: '!self.contains(''/../'') && !self.endsWith(''/..'')'
                    permissions:
                      description: An existing file keeps its mode; a new one gets
                        "0644".
                      maxLength: 5
                      pattern: ^0?[0-7]{3,4}$
                      type: string
                  required:
                  - content
                  - path
                  type: object
                maxItems: 200
                type: array
                x-kubernetes-list-map-keys:
                - path
                x-kubernetes-list-type: map
              kubeletConfig:
                description: |-
                  Part of a KubeletConfiguration, such as "maxPods: 200". Only the keys named are set: maps
                  merge by key with the node's own, and a list replaces the node's. The keys may also be
                  given as YAML text, in "kubelet.conf": {raw: ...}.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              kubeletService:
                description: Lines of kubelet.service, written as a drop-in.
                properties:
                  enabled:
                    description: With true, the kubelet also starts at boot. With
                      false, unit, service and install are left out.
                    type: boolean
                  install:
                    description: The [Install] section.
                    properties:
                      requiredBy:
                        description: Units that require it.
                        items:
                          description: UnitName is a systemd unit. With no suffix
                            it is a service.
                          maxLength: 200
                          pattern: ^[A-Za-z0-9_][-A-Za-z0-9_.:@\\]*$
                          type: string
                        maxItems: 32
                        type: array
                        x-kubernetes-list-type: atomic
                      wantedBy:
                        description: Units that want the kubelet.
                        items:
                          description: UnitName is a systemd unit. With no suffix
                            it is a service.
                          maxLength: 200
                          pattern: ^[A-Za-z0-9_][-A-Za-z0-9_.:@\\]*$
                          type: string
                        maxItems: 32
                        type: array
                        x-kubernetes-list-type: atomic
                    type: object
                  service:
                    description: The [Service] section.
                    properties:
                      customExtra:
                        additionalProperties:
                          description: UnitValue is one line of text for a unit file.
                            A % in it is a percent sign, and no specifier of systemd's.
                          maxLength: 4096
                          type: string
                        description: 'More lines of [Service], such as LimitNOFILE:
                          "1048576".'
                        maxProperties: 100
                        type: object
                        x-kubernetes-validations:
                        - message: each key must be the name of a directive, such
                            as LimitNOFILE
                          rule: self.all(k, k.matches('^[A-Z][A-Za-z0-9]{0,63}$'))
                      environment:
                        description: Variables, each as NAME=value.
                        items:
                          description: UnitValue is one line of text for a unit file.
                            A % in it is a percent sign, and no specifier of systemd's.
                          maxLength: 4096
                          type: string
                        maxItems: 64
                        type: array
                        x-kubernetes-list-type: atomic
                      environmentFile:
                        description: Files of variables. With a leading -, one may
                          be missing.
                        items:
                          description: UnitValue is one line of text for a unit file.
                            A % in it is a percent sign, and no specifier of systemd's.
                          maxLength: 4096
                          type: string
                        maxItems: 64
                        type: array
                        x-kubernetes-list-type: atomic
                      execStart:
                        description: The whole command line, as systemd reads it.
                          It replaces the node's own.
                        maxLength: 4096
                        type: string
                      execStartPre:
                        description: Command lines that run before the kubelet, after
                          the node's own.
                        items:
                          description: UnitValue is one line of text for a unit file.
                            A % in it is a percent sign, and no specifier of systemd's.
                          maxLength: 4096
                          type: string
                        maxItems: 64
                        type: array
                        x-kubernetes-list-type: atomic
                      group:
                        description: The group that it runs as.
                        maxLength: 32
                        pattern: ^[A-Za-z0-9_][-A-Za-z0-9_.]*$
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
                        description: Seconds to wait before a restart.
                        format: int32
                        minimum: 0
                        type: integer
                      standardError:
                        description: Where standard error goes.
                        maxLength: 4096
                        type: string
                      standardOutput:
                        description: Where standard output goes, such as journal.
                        maxLength: 4096
                        type: string
                      startLimitBurst:
                        description: How many starts are allowed in startLimitInterval.
                        format: int32
                        minimum: 0
                        type: integer
                      startLimitInterval:
                        description: The seconds in which starts are counted; 0 turns
                          the limit off.
                        format: int32
                        minimum: 0
                        type: integer
                      syslogIdentifier:
                        description: The name in front of each log line.
                        maxLength: 4096
                        type: string
                      user:
                        description: The user that it runs as.
                        maxLength: 32
                        pattern: ^[A-Za-z0-9_][-A-Za-z0-9_.]*$
                        type: string
                      workingDirectory:
                        description: The folder that the kubelet runs in.
                        maxLength: 4096
                        type: string
                    type: object
                  serviceName:
                    description: The unit's name. No other is supported.
                    enum:
                    - kubelet
                    - kubelet.service
                    type: string
                  unit:
                    description: The [Unit] section.
                    properties:
                      after:
                        description: Units that start before the kubelet.
                        items:
                          description: UnitName is a systemd unit. With no suffix
                            it is a service.
                          maxLength: 200
                          pattern: ^[A-Za-z0-9_][-A-Za-z0-9_.:@\\]*$
                          type: string
                        maxItems: 32
                        type: array
                        x-kubernetes-list-type: atomic
                      description:
                        description: The unit's description.
                        maxLength: 4096
                        type: string
                      documentation:
                        description: A URL of its documentation.
                        maxLength: 4096
                        type: string
                      requires:
                        description: Units without which the kubelet does not run.
                        items:
                          description: UnitName is a systemd unit. With no suffix
                            it is a service.
                          maxLength: 200
                          pattern: ^[A-Za-z0-9_][-A-Za-z0-9_.:@\\]*$
                          type: string
                        maxItems: 32
                        type: array
                        x-kubernetes-list-type: atomic
                      wants:
                        description: Units that start with the kubelet.
                        items:
                          description: UnitName is a systemd unit. With no suffix
                            it is a service.
                          maxLength: 200
                          pattern: ^[A-Za-z0-9_][-A-Za-z0-9_.:@\\]*$
                          type: string
                        maxItems: 32
                        type: array
                        x-kubernetes-list-type: atomic
                    type: object
                  variables:
                    additionalProperties:
                      description: UnitValue is one line of text for a unit file.
                        A % in it is a percent sign, and no specifier of systemd's.
                      maxLength: 4096
                      type: string
                    description: What ${name} stands for anywhere in this object.
                    maxProperties: 100
                    type: object
                    x-kubernetes-validations:
                    - message: each key must be a name of letters, digits and _
                      rule: self.all(k, k.matches('^[A-Za-z_][A-Za-z0-9_]*$'))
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
              selector:
                description: A label selector as for "kubectl -l", such as "pool in
                  (gpu,tpu),!spot".
                maxLength: 4096
                pattern: ^[-A-Za-z0-9_./=!<>(),\s]*$
                type: string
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
