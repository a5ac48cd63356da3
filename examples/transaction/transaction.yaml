# A transfer whose last step fails, so every step is rewound in reverse order, the sub-flow's included.
apiVersion: backstay.dev/v1alpha1
kind: Worker
metadata:
  name: bank
spec:
  image: backstay-examples:dev
  app: bank
  pool: {max: 1}
---
apiVersion: backstay.dev/v1alpha1
kind: WorkflowTemplate
metadata:
  name: bookkeeping
spec:
  args: {book: general}
  sequential: true
  accumulate: true
  steps:
    - {name: journal, worker: bank, handler: journal, compensate: {handler: reverse_entry}}
    - {name: report, worker: bank, handler: report, compensate: {handler: withdraw_report}}
---
apiVersion: backstay.dev/v1alpha1
kind: Workflow
metadata:
  name: transaction
spec:
  args: {payer: alice, payee: closed, amount: 100}
  sequential: true
  # Each step's args are the Workflow's, plus all that the steps before it returned.
  accumulate: true
  steps:
    - {name: quote, worker: bank, handler: quote}
    - {name: debit, worker: bank, handler: debit, compensate: {handler: reverse_debit}}
    # Every step of the sub-flow sees `book`.
    - {name: books, workflow: bookkeeping, args: {book: transfers}}
    # A credit that reported failure moved no money, so it needs no undo.
    - {name: credit, worker: bank, handler: credit, compensate: {handler: reverse_credit, includeFailed: false}}
