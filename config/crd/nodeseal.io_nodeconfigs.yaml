---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: nodeconfigs.nodeseal.io
spec:
  group: nodeseal.io
  names:
    categories:
    - nodeseal
    kind: NodeConfig
    listKind: NodeConfigList
    plural: nodeconfigs
    shortNames:
    - nc
    singular: nodeconfig
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.applygroup
      name: Group
      type: string
    - jsonPath: .status.ready
      name: Ready
      type: boolean
    - jsonPath: .status.commit
      name: Commit
      type: string
    - jsonPath: .status.conditions[?(@.type=='ConfigApplied')].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=='ConfigApplied')].message
      name: Status
      type: string
    - jsonPath: .spec.turn
      name: Turn
      priority: 1
      type: integer
    - jsonPath: .spec.revision
      name: Given
      priority: 1
      type: string
    - jsonPath: .status.revision
      name: Applied
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      priority: 1
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          NodeConfig joins the controller, which writes its spec, to one node's agent, which writes its
          status. It has the Node's name.

          A turn is open while spec.turn is above status.turn. The agent takes it up by setting
          status.startedturn, and the controller withdraws it by setting spec.withdrawn. Both write under
          the resourceVersion that they read, so only one of the two happens.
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
            description: NodeConfigSpec is what the controller tells a node.
            properties:
              acknowledged:
                description: The value of status.found.turn that the controller has
                  dealt with. Until it has, the agent takes up no turn.
                type: string
              allow:
                description: The most that the turn may do.
                enum:
                - Restart
                - Drain
                - Reboot
                type: string
              applygroup:
                description: The node's group.
                type: string
              commit:
                description: The commit that called for revision.
                type: string
              encryptionkeys:
                description: Encryption keys that other API servers have used, and
                  that this control-plane node must have too.
                items:
                  description: KeyOrigin names an EncryptionConfiguration, and so
                    the keys that are first in it.
                  properties:
                    path:
                      description: The path of one of its files.
                      type: string
                    revision:
                      description: A NodeConfigRevision.
                      type: string
                  required:
                  - path
                  - revision
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              givenat:
                description: When the turn was given.
                format: date-time
                type: string
              hold:
                description: Start nothing on the host, not even a repair.
                type: boolean
              keep:
                description: 'The settings that the node has and that Git gave "onremove:
                  keep" since, by their hashes. The turn leaves them in place.'
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              leave:
                description: Take Nodeseal off the host, once no turn is open.
                enum:
                - Keep
                - Restore
                type: string
              mode:
                description: The group's mode. The default is Enforce.
                enum:
                - Enforce
                - ApplyOnce
                - Observe
                type: string
              nodeconfigitems:
                description: 'The first 100 of the objects behind revision: NodeConfigItems
                  by name, the others as Kind/name.'
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              noreboot:
                description: Stage a revision that needs a reboot, whatever the turn
                  allows, and leave the reboot to a person.
                type: boolean
              previousrevision:
                description: The last revision before this one that was good on the
                  node.
                type: string
              purpose:
                description: Why the turn was given.
                enum:
                - Update
                - CatchUp
                - GoBack
                - Revert
                - Join
                type: string
              rescue:
                description: The node was not Ready when the turn was given.
                type: boolean
              revision:
                description: The NodeConfigRevision of the latest turn; in Observe
                  mode, the one to compare the host with.
                type: string
              soak:
                description: The soak that follows the turn, through which the agent
                  runs the revision's checks. Empty for none.
                maxLength: 20
                pattern: ^(0|([0-9]{1,6}(\.[0-9]+)?(ms|s|m|h))+)$
                type: string
              sources:
                description: The GitSources whose objects configure or group the node.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              turn:
                description: Goes up with each turn.
                format: int64
                minimum: 0
                type: integer
              values:
                description: The values of Secrets that revision uses, which only
                  this node's agent can open.
                properties:
                  items:
                    description: 'The values that the node has been given: those of
                      its revision and of its previous one.'
                    items:
                      description: SealedValue is one value. Only those that the node
                        is to read now have secret and key.
                      properties:
                        copy:
                          description: The value's name in revisions.
                          type: string
                        key:
                          description: The key to that Secret, in a sealed box.
                          format: byte
                          type: string
                        secret:
                          description: The Secret that holds the encrypted value,
                            as namespace/name.
                          type: string
                      required:
                      - copy
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  publickey:
                    description: The value of status.publickey that the keys are sealed
                      for.
                    format: byte
                    type: string
                type: object
              withdrawn:
                description: The turn was not taken up in time. The agent ends it
                  without touching the host.
                type: boolean
            type: object
          status:
            description: |-
              NodeConfigStatus is what a node's agent reports. It follows from the host's journal, so an agent
              can write all of it again into a NodeConfig that was deleted and rebuilt.
            properties:
              appliedat:
                description: When the last turn that succeeded ended, by the node's
                  clock.
                format: date-time
                type: string
              commit:
                description: The commit that called for revision.
                type: string
              conditions:
                description: ConfigApplied; Reconciling and Stalled, for tools that
                  wait on kstatus.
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
              controlplane:
                description: The host has a static pod manifest for the API server
                  or etcd.
                type: boolean
              encryption:
                description: Where the keys came from that the node's API server has
                  encrypted with.
                properties:
                  kept:
                    description: The node keeps a key that its revision no longer
                      gives it.
                    type: boolean
                  origins:
                    description: For each key, the last revision that had it first.
                    items:
                      description: KeyOrigin names an EncryptionConfiguration, and
                        so the keys that are first in it.
                      properties:
                        path:
                          description: The path of one of its files.
                          type: string
                        revision:
                          description: A NodeConfigRevision.
                          type: string
                      required:
                      - path
                      - revision
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              failedrevision:
                description: The revision that the last turn taken up failed on.
                type: string
              failingcheck:
                description: A check that passed after the last turn, and has begun
                  to fail in the soak.
                properties:
                  name:
                    description: The check's name.
                    type: string
                  timedout:
                    description: It has failed for its whole timeout, which fails
                      the node.
                    type: boolean
                required:
                - name
                type: object
              found:
                description: What the host has, while no turn that this object knows
                  of has put it there.
                properties:
                  outline:
                    description: A hash of the name and one of the value of each setting
                      of status.revision.
                    format: byte
                    type: string
                  rewound:
                    description: This very object gave that turn, so the cluster is
                      older than the host.
                    type: boolean
                  sources:
                    description: The GitSources that the host's settings came from.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  turn:
                    description: The host's own name for its last turn. Empty if its
                      settings came from "nodeseal apply".
                    type: string
                type: object
              held:
                description: The host has the file /var/lib/nodeseal/hold.
                type: boolean
              ncistate:
                description: The state of each of spec.nodeconfigitems.
                items:
                  description: ItemState is how one object stands on a node.
                  properties:
                    name:
                      description: An entry of spec.nodeconfigitems.
                      type: string
                    state:
                      description: A revision is applied whole or not at all, so its
                        objects share one state.
                      enum:
                      - applied
                      - pending
                      - error
                      type: string
                  required:
                  - name
                  - state
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              needs:
                description: |-
                  What the host must be allowed in order to match spec.revision: after a turn that allowed too
                  little, while a reboot is pending, or to repair drift.
                enum:
                - Restart
                - Drain
                - Reboot
                type: string
              notrialboot:
                description: Why the host's boot loader cannot try a change for one
                  boot, so that a kernel that does not boot would stay down.
                type: string
              publickey:
                description: The agent's X25519 key, for which the controller seals
                  spec.values. It changes with each boot.
                format: byte
                type: string
              readback:
                description: What the node's programs say of the settings of revision.
                  It is absent during a turn, and where the host is a folder.
                properties:
                  more:
                    description: How many exceptions did not fit.
                    format: int32
                    type: integer
                  settings:
                    description: The first 100, with those that differ first.
                    items:
                      description: Reading is what a program says of one setting.
                      properties:
                        found:
                          description: The value that the program runs with.
                          type: string
                        setting:
                          description: The setting, as "nodeseal explain" names it.
                          type: string
                        state:
                          description: How it stands.
                          enum:
                          - Differs
                          - NoAnswer
                          - Untold
                          - InForce
                          type: string
                        winner:
                          description: The file or flag that this value comes from,
                            if it is known and not Nodeseal's.
                          type: string
                      required:
                      - setting
                      - state
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                type: object
              ready:
                description: Whether the host is on spec.revision, with no turn open,
                  no failure and no drift.
                type: boolean
              revision:
                description: The revision that the host is on. Empty until one has
                  been applied.
                type: string
              startedturn:
                description: The last turn that the agent took up.
                format: int64
                type: integer
              turn:
                description: The last turn that ended.
                format: int64
                type: integer
              unhealthy:
                description: A rollback left the host unwell, and it has not been
                  proven healthy since.
                type: boolean
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
