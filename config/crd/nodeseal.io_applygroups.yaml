---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: applygroups.nodeseal.io
spec:
  group: nodeseal.io
  names:
    categories:
    - nodeseal
    kind: ApplyGroup
    listKind: ApplyGroupList
    plural: applygroups
    shortNames:
    - ag
    singular: applygroup
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.order
      name: Order
      type: integer
    - jsonPath: .status.nodes
      name: Nodes
      type: integer
    - jsonPath: .status.updated
      name: Updated
      type: integer
    - jsonPath: .status.updating
      name: Updating
      type: integer
    - jsonPath: .status.failed
      name: Failed
      type: integer
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: Status
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      priority: 1
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: ApplyGroup says when, and how fast, a group of nodes takes changes.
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
            description: ApplyGroupSpec holds a group's members and pace.
            properties:
              canary:
                description: How many nodes try a change before the rest of the group;
                  0 for none. The default is 1.
                format: int32
                minimum: 0
                type: integer
              drainTimeout:
                description: How long a drain may take. Then the node is uncordoned
                  and tried later; nothing is forced. The default is 30m.
                maxLength: 20
                pattern: ^(0|([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h))+)$
                type: string
                x-kubernetes-validations:
                - message: must be at least 1s
                  rule: duration(self) >= duration('1s')
              evictUnmanagedPods:
                description: |-
                  Lets a drain evict running pods that no controller would make again. By default such a pod holds the drain.
                  A pod annotated karpenter.sh/do-not-disrupt: "true" holds it either way.
                type: boolean
              maxFailures:
                description: How many nodes may fail before every group halts. The
                  default is 0.
                format: int32
                minimum: 0
                type: integer
              maxUnavailable:
                anyOf:
                - type: integer
                - type: string
                description: |-
                  How many nodes may be in a turn at once: a count, or a percentage that rounds down to at least 1.
                  The default is 10%, and 1 for control-plane.
                maxLength: 4
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be a count of at least 1, or a percentage from 1%
                    to 100%
                  rule: 'type(self) == int ? self >= 1 : self.matches(''^(100|[1-9][0-9]?)%$'')'
              mode:
                description: Enforce (the default) repairs drift, ApplyOnce only reports
                  it, and Observe writes nothing at all.
                enum:
                - Enforce
                - ApplyOnce
                - Observe
                type: string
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
              order:
                description: Lower goes first, and equal orders go together. The default
                  is 100; 0 is control-plane's alone.
                format: int32
                minimum: 0
                type: integer
              selector:
                description: A label selector as for "kubectl -l", such as "pool in
                  (gpu,tpu),!spot".
                maxLength: 4096
                pattern: ^[-A-Za-z0-9_./=!<>(),\s]*$
                type: string
              soak:
                description: How long canaries must stay healthy, and the whole group
                  before the next opens. The default is 1m.
                maxLength: 20
                pattern: ^(0|([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h))+)$
                type: string
              windows:
                description: When drains and reboots may start. With none, at any
                  time. Other changes never wait for a window.
                items:
                  description: Window is a recurring span of time.
                  properties:
                    cron:
                      description: 'When it opens: minute, hour, day of month, month,
                        day of week. Give one of the two days; SAT#1 is a month''s
                        first Saturday.'
                      maxLength: 128
                      pattern: ^\s*([-0-9A-Za-z*?,/#]+\s+){4}[-0-9A-Za-z*?,/#]+\s*$
                      type: string
                    duration:
                      description: How long it stays open.
                      maxLength: 20
                      pattern: ^(0|([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h))+)$
                      type: string
                      x-kubernetes-validations:
                      - message: must be at least 1m
                        rule: duration(self) >= duration('1m')
                    timeZone:
                      description: An IANA zone such as Europe/Berlin. The default
                        is UTC.
                      maxLength: 64
                      pattern: ^[A-Za-z][-A-Za-z0-9_+/]*$
                      type: string
                  required:
                  - cron
                  - duration
                  type: object
                maxItems: 20
                type: array
                x-kubernetes-list-type: atomic
            type: object
          status:
            description: ApplyGroupStatus counts the group's nodes and holds its reservations.
            properties:
              asOf:
                description: When the turns were last written here. Those given before,
                  and not listed, are over.
                format: date-time
                type: string
              conditions:
                description: Ready; Stalled while the group halts the rollout.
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
              failed:
                description: How many have failed on their desired state.
                format: int32
                type: integer
              marks:
                description: What the controller remembers about nodes between their
                  turns.
                items:
                  description: Mark is a fact about a node. Most hold until its next
                    turn.
                  properties:
                    halts:
                      description: The node is one of so many that vanished that the
                        rollout is halted.
                      type: boolean
                    kind:
                      description: What happened.
                      enum:
                      - DownInSoak
                      - NeverEnded
                      - NotApplied
                      - CheckFailed
                      - Vanished
                      - Retry
                      - DrainBlocked
                      - Relabelled
                      - Opened
                      - Halting
                      type: string
                    message:
                      description: What blocked the drain, or the name of the check
                        that failed.
                      type: string
                    node:
                      description: The node's name.
                      type: string
                    revision:
                      description: The revision that the node failed on.
                      type: string
                    trial:
                      description: What the turn that failed was trying out.
                      properties:
                        began:
                          description: When it began. A Node of the same name that
                            registered later is another one.
                          format: date-time
                          type: string
                        canary:
                          description: Other nodes wait for its outcome.
                          type: boolean
                        changes:
                          description: The identities of changes that other nodes
                            share.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                        edits:
                          description: The edits of the objects that made its changes,
                            each by its time in Unix milliseconds.
                          items:
                            format: int64
                            type: integer
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - began
                      type: object
                    turn:
                      description: The node's spec.turn when the mark was made.
                      format: int64
                      type: integer
                    until:
                      description: When the wait ends, or the window closes.
                      format: date-time
                      type: string
                  required:
                  - kind
                  - node
                  - turn
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              nodes:
                description: How many nodes the group has.
                format: int32
                type: integer
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              order:
                description: The order in force.
                format: int32
                type: integer
              reserved:
                additionalProperties:
                  description: Reservations are turns that differ only in their nodes.
                    All times are by the controller's clock.
                  properties:
                    allow:
                      description: What the turns allow.
                      enum:
                      - Restart
                      - Drain
                      - Reboot
                      type: string
                    drainingSince:
                      description: When the drain of these nodes began. A node is
                        not told of its turn until it is drained.
                      format: date-time
                      type: string
                    excused:
                      description: The nodes are leaving or held, or were down already,
                        so their going down is no failure.
                      type: boolean
                    fromUnproven:
                      description: What the nodes had before had not soaked on them,
                        so it is nothing to go back to.
                      type: boolean
                    nodes:
                      additionalProperties:
                        format: int64
                        type: integer
                      description: Each node's name, with the value that its spec.turn
                        takes.
                      type: object
                    purpose:
                      description: Why they are given.
                      enum:
                      - Update
                      - CatchUp
                      - GoBack
                      - Revert
                      - Join
                      type: string
                    rebooted:
                      description: The nodes have just rebooted, so they may once
                        more be not Ready for a moment.
                      type: boolean
                    revision:
                      description: The revision to apply. Empty once the nodes have
                        it.
                      type: string
                    since:
                      description: When they came into that state.
                      format: date-time
                      type: string
                    state:
                      description: The state of the turns, where a NodeConfig cannot
                        tell it.
                      enum:
                      - Away
                      - Staged
                      - Returning
                      - Soaking
                      type: string
                    trial:
                      description: What the turns try out.
                      properties:
                        began:
                          description: When it began. A Node of the same name that
                            registered later is another one.
                          format: date-time
                          type: string
                        canary:
                          description: Other nodes wait for its outcome.
                          type: boolean
                        changes:
                          description: The identities of changes that other nodes
                            share.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                        edits:
                          description: The edits of the objects that made its changes,
                            each by its time in Unix milliseconds.
                          items:
                            format: int64
                            type: integer
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - began
                      type: object
                  required:
                  - allow
                  - nodes
                  - purpose
                  type: object
                description: |-
                  Turns that have been reserved and have not ended. No node is told of a turn before it stands here.
                  The keys only tell the entries apart.
                type: object
                x-kubernetes-map-type: atomic
              soaking:
                additionalProperties:
                  description: Reservations are turns that differ only in their nodes.
                    All times are by the controller's clock.
                  properties:
                    allow:
                      description: What the turns allow.
                      enum:
                      - Restart
                      - Drain
                      - Reboot
                      type: string
                    drainingSince:
                      description: When the drain of these nodes began. A node is
                        not told of its turn until it is drained.
                      format: date-time
                      type: string
                    excused:
                      description: The nodes are leaving or held, or were down already,
                        so their going down is no failure.
                      type: boolean
                    fromUnproven:
                      description: What the nodes had before had not soaked on them,
                        so it is nothing to go back to.
                      type: boolean
                    nodes:
                      additionalProperties:
                        format: int64
                        type: integer
                      description: Each node's name, with the value that its spec.turn
                        takes.
                      type: object
                    purpose:
                      description: Why they are given.
                      enum:
                      - Update
                      - CatchUp
                      - GoBack
                      - Revert
                      - Join
                      type: string
                    rebooted:
                      description: The nodes have just rebooted, so they may once
                        more be not Ready for a moment.
                      type: boolean
                    revision:
                      description: The revision to apply. Empty once the nodes have
                        it.
                      type: string
                    since:
                      description: When they came into that state.
                      format: date-time
                      type: string
                    state:
                      description: The state of the turns, where a NodeConfig cannot
                        tell it.
                      enum:
                      - Away
                      - Staged
                      - Returning
                      - Soaking
                      type: string
                    trial:
                      description: What the turns try out.
                      properties:
                        began:
                          description: When it began. A Node of the same name that
                            registered later is another one.
                          format: date-time
                          type: string
                        canary:
                          description: Other nodes wait for its outcome.
                          type: boolean
                        changes:
                          description: The identities of changes that other nodes
                            share.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                        edits:
                          description: The edits of the objects that made its changes,
                            each by its time in Unix milliseconds.
                          items:
                            format: int64
                            type: integer
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - began
                      type: object
                  required:
                  - allow
                  - nodes
                  - purpose
                  type: object
                description: 'Turns that have ended on the host and use no budget:
                  they soak, or wait for a person''s reboot.'
                type: object
                x-kubernetes-map-type: atomic
              updated:
                description: How many have their desired state.
                format: int32
                type: integer
              updating:
                description: How many are in a turn or being drained.
                format: int32
                type: integer
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: the name is used as a label, so it may have at most 63 characters
          rule: size(self.metadata.name) <= 63
        - fieldPath: .spec.order
          message: control-plane has order 0, and no other group may
          rule: '!has(self.spec.order) || (self.spec.order == 0) == (self.metadata.name
            == ''control-plane'')'
    served: true
    storage: true
    subresources:
      status: {}
