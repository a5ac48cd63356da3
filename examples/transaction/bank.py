"""The handlers of the transaction. What one returns is among the args of all that follow."""

from backstay_worker import Discard, Job, handler

FEE = 2


@handler
def quote(job: Job) -> dict:
    return {"total": job.args["amount"] + FEE}


@handler
def debit(job: Job) -> dict:
    return {"debited": f"{job.args['total']} from {job.args['payer']}"}


@handler
def reverse_debit(job: Job) -> dict:
    # An undo has the args of its step.
    return {"returned": f"{job.args['total']} to {job.args['payer']}"}


@handler
def journal(job: Job) -> dict:
    return {"entry": f"{job.args['book']}: {job.args['debited']}"}


@handler
def reverse_entry(job: Job) -> dict:
    return {"reversedIn": job.args["book"]}


@handler
def report(job: Job) -> dict:
    return {"reported": job.args["book"]}


@handler
def withdraw_report(job: Job) -> dict:
    return {"withdrawnFrom": job.args["book"]}


@handler
def credit(job: Job) -> dict:
    if job.args["payee"] == "closed":
        raise Discard("the payee's account is closed")
    return {"credited": f"{job.args['amount']} to {job.args['payee']}"}


@handler
def reverse_credit(job: Job) -> dict:
    return {"recalled": f"{job.args['amount']} from {job.args['payee']}"}
