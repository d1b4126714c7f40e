from langgraph_sdk import Auth

auth = Auth()


@auth.authenticate
def nobody(headers):
    raise Auth.exceptions.HTTPException(401, "Sign in first.")


@auth.on.threads.create
async def only_paying_customers(ctx, value):
    return ctx.user.get("plan") != "free"
