import click


@click.command()
def operator() -> None:
    """Run the operator. The Helm chart starts this, and sets its BACKSTAY_* variables.

    \b
    Example:
      backstay operator
    """
    from backstay.kube.process import memory

    memory.import_kopf_alone()
    from backstay.kube.process.main import main

    main()
